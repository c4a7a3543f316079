/* With this library preloaded, the kernel seems to refuse some BPF programs, as another kernel's
 * verifier might: those whose names match the pattern in REFUSED_BPF. */
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>

#define N_ARGUMENTS 6

long syscall (long number, ...);

__attribute__ ((visibility ("default"))) long
syscall (long number, ...)
{
  long (*real) (long, ...) = (long (*) (long, ...)) dlsym (RTLD_NEXT, "syscall");
  long args[N_ARGUMENTS];
  va_list list;

  va_start (list, number);
  for (int i = 0; i < N_ARGUMENTS; i++)
    args[i] = va_arg (list, long);
  va_end (list);
  if (number == SYS_bpf && (int) args[0] == BPF_PROG_LOAD &&
      fnmatch (getenv ("REFUSED_BPF"), ((union bpf_attr *) args[1])->prog_name, FNM_EXTMATCH) ==
          0) {
    errno = EACCES;
    return -1;
  }
  return real (number, args[0], args[1], args[2], args[3], args[4], args[5]);
}
