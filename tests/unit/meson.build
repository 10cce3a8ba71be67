add_languages('cpp', native: false)

unit_sources = files(
  'allocations.c',
  'cache_test.cc',
  'cm_test.cc',
  'cm_wire_test.cc',
  'endpoint_test.cc',
  'client_test.cc',
  'config_test.cc',
  'fabric_test.cc',
  'handover_test.cc',
  'resolver_port_test.cc',
  'large_cache_test.cc',
  'query_test.cc',
  'lookup_test.cc',
  'confirming_test.cc',
  'choices_test.cc',
  'scenario_test.cc',
  'topology_test.cc',
  'resolver_rules_test.cc',
  'resolver_test.cc',
  'set_test.cc',
  'states_test.cc',
  'table_policy_test.cc',
  'support.cc',
  'wire_test.cc',
  'host_test.cc',
)

unit_dependencies = [
  dependency('gtest', main: true, include_type: 'system'),
  engine,
  sim,
  hw_loop,
]

resolver_shim = static_library('resolver-shim', 'resolver_shim.c', dependencies: engine)

unit_tests = executable('unit-tests', unit_sources,
  cpp_args: ['-DSOURCE_DIR="@0@"'.format(meson.project_source_root()),
             '-Wno-missing-field-initializers'],
  override_options: ['optimization=0', 'debug=false'],
  link_with: resolver_shim,
  dependencies: unit_dependencies)

test('unit', unit_tests, protocol: 'gtest', suite: 'unit', timeout: 600)
