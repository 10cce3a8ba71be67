subdir('loop')
subdir('verbs')
subdir('host')
