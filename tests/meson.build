subdir('unit')
subdir('live')
subdir('rxe')
if get_option('fuzzers')
  subdir('fuzz')
endif
