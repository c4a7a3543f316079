protocol_sources = files('wire.c')
core_sources += protocol_sources
