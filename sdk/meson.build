subdir('lib')
subdir('cli')
subdir('keeper')
subdir('emulate')
