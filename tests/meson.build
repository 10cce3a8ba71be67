subdir('unit')
subdir('live')
if get_option('fuzzers')
  subdir('fuzz')
endif
