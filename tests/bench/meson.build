executable('bench-floor', 'floor.c')
executable('bench-load', 'load.c', dependencies: glib)
