"""`browser`: pages in a real Chromium, within the allow-list."""

from ferrule.services.browser.service import Browser as Browser
