subdir('lib')
subdir('cli')
subdir('emulate')
