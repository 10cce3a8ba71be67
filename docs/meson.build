# NAME.SECTION is made from man/NAME.SECTION.scd.
manual_pages = [
  'ibacm_addr.cfg.5',
  'ibacm_opts.cfg.5',
  'ibway-check.8',
  'ibway-connect.3',
  'ibway-ping.1',
  'ibway-sim.1',
  'ibwayctl.1',
  'ibwayd.8',
]

scdoc = find_program('scdoc', required: false)
if scdoc.found()
  foreach page : manual_pages
    custom_target(page,
      input: 'man' / page + '.scd',
      output: page,
      command: scdoc,
      feed: true,
      capture: true,
      install: true,
      install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
  endforeach
else
  warning('scdoc is missing, so no manual pages will be installed')
endif
