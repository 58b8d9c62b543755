"""`code`: Python and bash in the jail."""

from ferrule.services.code.service import Code as Code
