id: slack
description: Slack's Web API. The credential is a bot token (xoxb-…) or a user token (xoxp-…).
base_url: https://slack.com/api
auth: {scheme: bearer}
failure:
  unless: ok
  message: error
  unknown: [fatal_error, internal_error]
  unavailable: [ratelimited, rate_limited, service_unavailable]

operations:
  whoami:
    description: The Slack workspace and user that the token belongs to.
    method: POST
    path: /auth.test
    effect: read

  list_channels:
    description: List Slack channels and direct conversations, with their ids.
    path: /conversations.list
    params:
      types:
        type: array
        items: {enum: [public_channel, private_channel, mpim, im]}
        style: comma
        description: Public channels, unless others are named.
      exclude_archived: boolean
      limit: &limit {type: integer, minimum: 1, maximum: 999}
      cursor: &cursor {type: string, description: The previous page's response_metadata.next_cursor.}

  get_history:
    description: Read a Slack channel's messages, newest first.
    path: /conversations.history
    params:
      channel: &channel {type: string, required: true, description: "A channel's id, such as C0123ABC."}
      oldest: {type: string, description: Only messages after this ts.}
      latest: {type: string, description: Only messages before this ts.}
      limit: *limit
      cursor: *cursor

  get_thread:
    description: Read a Slack message and the replies to it.
    path: /conversations.replies
    params:
      channel: *channel
      ts: &ts {type: string, required: true, description: "The message's ts, such as 1700000000.000100."}
      limit: *limit
      cursor: *cursor

  search_messages:
    description: Search Slack messages. This needs a user token.
    path: /search.messages
    params:
      query: {type: string, required: true}
      sort: {enum: [score, timestamp]}
      count: {type: integer, minimum: 1, maximum: 100}
      page: {type: integer, minimum: 1}

  list_users:
    description: List the members of the Slack workspace.
    path: /users.list
    params:
      limit: *limit
      cursor: *cursor

  get_user:
    description: Get a Slack user's profile by id.
    path: /users.info
    params:
      user: {type: string, required: true}

  find_user_by_email:
    description: Find the Slack user who has an email address.
    path: /users.lookupByEmail
    params:
      email: {type: string, required: true}

  post_message:
    description: Send a Slack message to a channel or a user, or reply in a thread. Give text, blocks or both.
    method: POST
    path: /chat.postMessage
    params:
      channel: {type: string, required: true, description: "A channel's id or name, or a user's id."}
      text: &text {type: string, description: "In Slack's mrkdwn. Write &lt; &gt; and &amp; for those characters."}
      blocks: &blocks {type: array, items: {type: object}, description: A Block Kit layout.}
      thread_ts: {type: string, description: The ts of the message to reply to.}
      reply_broadcast: {type: boolean, description: Show the reply in the channel too.}
      unfurl_links: boolean

  update_message:
    description: Replace the text of a Slack message.
    method: POST
    path: /chat.update
    destructive: true
    params: {channel: *channel, ts: *ts, text: *text, blocks: *blocks}

  delete_message:
    description: Delete a Slack message.
    method: POST
    path: /chat.delete
    destructive: true
    params: {channel: *channel, ts: *ts}

  add_reaction:
    description: React to a Slack message with an emoji.
    method: POST
    path: /reactions.add
    params:
      channel: *channel
      timestamp: *ts
      name: {type: string, required: true, description: "Without colons, such as thumbsup."}
