ctl_sources = files(
  'batch.c',
  'cache.c',
  'channel.c',
  'check.c',
  'health.c',
  'lookups.c',
  'main.c',
  'metrics.c',
  'reload.c',
  'status.c',
  'table.c',
  'targets.c',
)
