id: clickup
description: ClickUp's API, version 2. The credential is a personal token (pk_…).
base_url: https://api.clickup.com/api/v2
auth: {scheme: header, name: Authorization}

operations:
  list_workspaces:
    description: List the ClickUp workspaces (teams) that the token can reach, with their members.
    path: /team

  list_spaces:
    description: List the spaces of a ClickUp workspace.
    path: /team/{team_id}/space
    params:
      team_id: &id {type: [string, integer]}

  list_folders:
    description: List the folders of a ClickUp space.
    path: /space/{space_id}/folder
    params: {space_id: *id}

  list_lists:
    description: List the lists in a ClickUp folder.
    path: /folder/{folder_id}/list
    params: {folder_id: *id}

  list_folderless_lists:
    description: List the lists of a ClickUp space that are in no folder.
    path: /space/{space_id}/list
    params: {space_id: *id}

  list_tasks:
    description: List the tasks in a ClickUp list, 100 to a page.
    path: /list/{list_id}/task
    params:
      list_id: *id
      <<: &filters
        page: {type: integer, minimum: 0, description: The first is 0.}
        order_by: {enum: [id, created, updated, due_date]}
        statuses: {type: array, items: {type: string}, as: "statuses[]"}
        assignees: {type: array, items: *id, as: "assignees[]"}
        tags: {type: array, items: {type: string}, as: "tags[]"}
        include_closed: boolean
        subtasks: boolean
        due_date_lt: &time {type: integer, description: Unix time in milliseconds.}
        date_updated_gt: *time

  find_tasks:
    description: Filter the tasks of a whole ClickUp workspace, 100 to a page.
    path: /team/{team_id}/task
    params:
      team_id: *id
      <<: *filters

  get_task:
    description: Get one ClickUp task.
    path: /task/{task_id}
    params: {task_id: string}

  create_task:
    description: Create a task in a ClickUp list.
    method: POST
    path: /list/{list_id}/task
    params:
      list_id: *id
      name: {type: string, required: true}
      <<: &fields
        description: string
        markdown_content: {type: string, description: The description in Markdown.}
        status: string
        priority: {enum: [1, 2, 3, 4], description: 1 is urgent and 4 is low.}
        due_date: *time
        parent: {type: string, description: The id of the task whose subtask it is.}
      assignees: &users {type: array, items: {type: integer}, description: User ids.}
      tags: {type: array, items: {type: string}}

  update_task:
    description: Change a ClickUp task's status, assignees or other fields.
    method: PUT
    path: /task/{task_id}
    destructive: true
    params:
      task_id: string
      name: string
      <<: *fields
      assignees:
        type: object
        properties: {add: *users, rem: *users}
        required: [add, rem]
      archived: boolean

  delete_task:
    description: Delete a ClickUp task.
    method: DELETE
    path: /task/{task_id}
    params: {task_id: string}

  list_comments:
    description: Read a ClickUp task's comments, newest first, 25 to a page.
    path: /task/{task_id}/comment
    params:
      task_id: string
      start: {type: [string, integer], description: The date of the previous page's last comment.}
      start_id: {type: string, description: That comment's id. Give both or neither.}

  create_comment:
    description: Comment on a ClickUp task.
    method: POST
    path: /task/{task_id}/comment
    params:
      task_id: string
      comment_text: {type: string, required: true}
      assignee: integer
      notify_all: {type: boolean, description: Notify the comment's author too.}
    defaults: {notify_all: false}
