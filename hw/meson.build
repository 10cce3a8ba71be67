subdir('loop')
