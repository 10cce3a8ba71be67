ctl_sources = files(
  'channel.c',
  'commands.c',
  'lookups.c',
  'main.c',
  'metrics.c',
  'status.c',
  'table.c',
  'targets.c',
)
