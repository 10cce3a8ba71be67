driver_sources = files('driver.c')
