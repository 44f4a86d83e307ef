---
-   task_id: 12e4567890123456
    attempt_number: 0
    name: on
    state: FINISHED
    job_id: 08000000
    actor_id: null
    type: NORMAL_TASK
    func_or_class_name: step
    parent_task_id: ffffffffffffffffffffffffffffffffffffffff08000000
    node_id: 0b11
    required_resources:
        CPU: 2.0
        GPU: 0.5
    events:
    -   state: PENDING_NODE_ASSIGNMENT
        created_ms: '2026-03-10 08:00:00'
    start_time_ms: '2026-03-10 08:00:00.500000'
    end_time_ms: '2026-03-10 09:00:00.500000'
...
