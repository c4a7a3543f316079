/* The chain of calls that the programs here share: outer() calls middle(), which reads from
 * /dev/zero and then calls spin(). */
#pragma once

#define N_SPINS 500000

typedef void (*Detour) (void);

/* Runs the chain once. If there is a @detour, middle() calls that instead of spin(). */
void outer (Detour detour);
void middle (Detour detour);

void spin (void);
