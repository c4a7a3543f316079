# The lab's guests have no libraries, and the sanitizers' runtimes can't be linked statically.
in_guest = {'link_args': '-static', 'override_options': ['b_sanitize=none']}

subdir('lab/relay')
subdir('replay')
subdir('unit')
subdir('vm/workloads')
subdir('vm/subjects')
subdir('vm/grader')
subdir('bench')
subdir('fuzz')
