executable('lab-relay', 'call.c', 'frame.c', 'main.c', 'serve.c', include_directories: top_inc, kwargs: in_guest)
