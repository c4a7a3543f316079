/* Macros that build the guest's kallsyms and ORC tables as its code is assembled, both as
 * Linux 6.4 has them. Each part of a table grows in a subsection of its own. */

#define CODE 0
#define ORC_IPS 1
#define ORC_RULES 2
#define NAMES 3
#define MARKERS 4
#define ADDRESSES 5

#define NAMES_PER_MARKER 256
#define N_SYMBOLS (4 * NAMES_PER_MARKER) /* Fewer would not pass for a kernel's. */

#define ORC_BP_IN_FRAME 0x10
#define ORC_FROM_BP 0x4
#define ORC_FROM_SP 0x5
#define ORC_END 0x100
#define ORC_CALL 0x200
#define ORC_INTERRUPT 0xc00

.macro begin_tables
        .set n_symbols, 0
        .subsection ORC_IPS
        .balign 4
orc_ips:
        .subsection ORC_RULES
orc_rules:
        .subsection NAMES
orc_end:
        .balign 8
        .quad N_SYMBOLS
names:
        .subsection MARKERS
        .balign 8
        .subsection ADDRESSES
        /* The tokens come between the markers and the addresses. Each stands for its own number. */
        .balign 8
tokens:
        .asciz "none"
first_token:
        .set token, 1
        .rept 255
        .byte token, 0
        .set token, token + 1
        .endr
        .balign 8
        .short 0
        .set token, 0
        .rept 255
        .short first_token - tokens + 2 * token
        .set token, token + 1
        .endr
        .subsection CODE
.endm

/* Symbols must be listed in the order of their addresses. */
.macro symbol_at type, name, label
        .subsection NAMES
.Lname\@:
        .byte .Lname_end\@ - .Lname\@ - 1
        .ascii "\type\name"
.Lname_end\@:
        .if n_symbols % NAMES_PER_MARKER == 0
        .subsection MARKERS
        .long .Lname\@ - names
        .endif
        .set n_symbols, n_symbols + 1
        .subsection ADDRESSES
        .long OFFSET (\label)
        .subsection CODE
.endm

.macro symbol type, name
\name:
        symbol_at \type, \name, \name
.endm

.macro end_tables
        symbol_at R, __start_orc_unwind_ip, orc_ips
        symbol_at R, __stop_orc_unwind_ip, orc_rules
        symbol_at R, __start_orc_unwind, orc_rules
        symbol_at R, __stop_orc_unwind, orc_end
        .rept N_SYMBOLS - n_symbols
        symbol_at r, filler, names
        .endr
        .subsection ADDRESSES
        .quad KP_TINY_TEXT_GVA
.endm

/* Says how to find the caller, from here up to the next rule. */
.macro rule flags, distance, bp_distance=0
.Lcode\@:
        .subsection ORC_IPS
        .long .Lcode\@ - .
        .subsection ORC_RULES
        .short \distance, \bp_distance, \flags
        .subsection CODE
.endm

.macro function name, kind=ORC_CALL, depth=8
        symbol T, \name
        .set frame_kind, \kind
        .set frame_depth, \depth
        rule (frame_kind|ORC_FROM_SP), frame_depth
.endm

/* Follows each instruction that moves RSP. */
.macro deepen size
        .set frame_depth, frame_depth + (\size)
        rule (frame_kind|ORC_FROM_SP), frame_depth
.endm

.macro save registers:vararg
        .irp register, \registers
        push \register
        deepen 8
        .endr
.endm

.macro restore registers:vararg
        .irp register, \registers
        pop \register
        deepen -8
        .endr
.endm
