/* Stands between a child and a pipe of ours. Whoever reads that pipe waits until all its writers
 * have gone, and a child that outlives kvmprof must not be one of them. */
#pragma once

typedef struct _KpPipeRelay KpPipeRelay;

/* Returns: (nullable): NULL unless @fd is a pipe or a socket. */
KpPipeRelay *kp_pipe_relay_new (int fd);

/* First passes on what is waiting. */
void kp_pipe_relay_free (KpPipeRelay *self);

/* @self: (nullable). Returns: (transfer none): what the child is to write to, or -1. */
int kp_pipe_relay_get_inlet (const KpPipeRelay *self);
