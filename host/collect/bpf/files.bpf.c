/* Lists a process's open files: descriptor, inode, and the functions that read, write, flush and
 * take an ioctl. */
#include "host/collect/bpf/file-types.bpf.h"

char kp_license[] SEC ("license") = "Dual MIT/GPL";

int kp_pid;

SEC ("iter/task_file")
int
kp_list_files (struct bpf_iter__task_file *context)
{
  static const char format[] = "%llu,%llu,%ps,%ps,%ps,%ps\n";
  const struct task_struct___disk *task = context->task;
  const struct file___disk *file = context->file;

  if (task != NULL && file != NULL && task->tgid == kp_pid) {
    const struct file_operations *operations = BPF_CORE_READ (file, f_op);
    const __u64 values[] = {
      context->fd,
      (__u64) BPF_CORE_READ (file, f_inode),
      (__u64) BPF_CORE_READ (operations, read_iter),
      (__u64) BPF_CORE_READ (operations, write_iter),
      (__u64) BPF_CORE_READ (operations, fsync),
      (__u64) BPF_CORE_READ (operations, unlocked_ioctl),
    };

    bpf_seq_printf (context->meta->seq, format, sizeof format, values, sizeof values);
  }
  return 0;
}
