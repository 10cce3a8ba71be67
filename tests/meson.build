subdir('unit')
subdir('live')
subdir('opensm')
subdir('rxe')
if get_option('fuzzers')
  subdir('fuzz')
endif
