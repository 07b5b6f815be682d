# Nothing here is built by default, so that a user's build needs none of the tests' libraries.
# Those are named, not searched for: they may be installed long after the build was configured.
cmocka = declare_dependency(link_args: '-lcmocka')
xxhash = declare_dependency(link_args: '-lxxhash')
test_programs = [jiffy]

subdir('unit')
subdir('standin')
subdir('folders')
subdir('fuzz')
subdir('network')
subdir('images')
subdir('bare')
subdir('faults')
subdir('system')
subdir('hosts')
subdir('library')
subdir('bench')

alias_target('test-programs', test_programs)
