simulation = declare_dependency(
  link_whole: static_library('simulation',
    files('calm.cpp', 'ledger.cpp', 'main.cpp', 'plan.cpp', 'storm.cpp', 'trace.cpp', 'world.cpp'),
    cpp_args: without_coverage,
    dependencies: [control, decode],
    build_by_default: false),
  dependencies: [virtual, decode])

simulate = executable('simulate', dependencies: simulation, build_by_default: false)
unit_programs += simulate
foreach first : ['1', '151']
  test('simulation-from-' + first, simulate, args: [first, '150'], suite: 'unit', timeout: 600)
endforeach

# Each bug is a patch to one source, which is linked in front of the sound one. The simulation must name its effect.
planted_bugs = {
  'forgotten-substitute': ['control/infiniband/membership_audit.cpp', 'no rest .* is in '],
  'hasty-leave': ['control/infiniband/leave_queue.cpp', 'no rest .* is in '],
  'leaked-buffer': ['dataplane/reliable/connection_set.cpp', 'no rest .* [1-9][0-9]* buffers'],
  'leaked-membership': ['lib/ipoib/memberships.cpp', 'no rest .* is in '],
  'skipped-packet': ['lib/rc/responder.cpp', 'a connection delivers its message .* in place of'],
  'uncounted-drop': ['dataplane/reliable/connection_set.cpp', 'frees packets .*, and counts'],
}
patch = find_program('patch', required: get_option('tests'))
foreach name, bug : patch.found() ? planted_bugs : {}
  unit_programs += executable('simulate-' + name,
    custom_target(name,
      input: [meson.project_source_root() / bug[0], 'planted' / name + '.patch'],
      output: 'planted-' + name + '.cpp',
      command: [patch, '--silent', '--output=@OUTPUT@', '@INPUT@']),
    link_args: '-Wl,--allow-multiple-definition',
    override_options: ['unity=off'],
    dependencies: simulation,
    build_by_default: false)
  test('planted-' + name, unit_programs[-1], args: ['1', '1000'], env: {'ISTHMUS_EXPECTED': bug[1]}, suite: 'unit', timeout: 600)
endforeach
