"""What people see, made in three steps.

`overview` gathers a report's results from folders. `present` words any result as the blocks of
`document`: tables, facts and charts. `render` writes blocks for one medium, and knows nothing else.
"""
