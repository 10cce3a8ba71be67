subdir('unit')
subdir('live')
subdir('opensm')
subdir('bench')
subdir('rxe')
if get_option('fuzzers')
  subdir('fuzz')
endif
