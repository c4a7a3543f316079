/* Reads KVM's own count of a VM's exits through BPF, which hooks nothing for it. debugfs has the
 * same count, but may not be mounted, and the lockdown that comes with Secure Boot forbids it. */
#pragma once

#include <glib.h>
#include <sys/types.h>

typedef struct _KpExitCounter KpExitCounter;

/* One serves every VM. It loads its program at the first reading. */
KpExitCounter *kp_exit_counter_new (void);
void kp_exit_counter_free (KpExitCounter *self);

/* Adds up the exits that some vCPUs have ever had. @vcpu_fds: of @pid, from kp_descriptors_list().
 */
gboolean kp_exit_counter_read (KpExitCounter *self, pid_t pid, const GArray *vcpu_fds,
                               guint64 *n_exits);
