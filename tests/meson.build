# Nothing here is built by default, so that a user's build needs none of the tests' libraries.
cmocka = dependency('cmocka', required: false, disabler: true)
test_programs = [jiffy]

subdir('unit')
subdir('bare')
subdir('system')

alias_target('test-programs', test_programs)
