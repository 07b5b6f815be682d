dsdt_source = custom_target(
  input: 'dsdt.asl',
  output: 'dsdt.i',
  command: [cc.cmd_array(), '-E', '-P', '-xc', '-I', '@SOURCE_ROOT@', '@INPUT@', '-o', '@OUTPUT@'],
  depend_files: '../../../common/wire/layout.h',
)
dsdt = custom_target(
  input: dsdt_source,
  output: 'dsdt.hex',
  command: [find_program('iasl'), '-vs', '-vi', '-we', '-tc', '-p', '@OUTDIR@/dsdt', '@INPUT@'],
)
