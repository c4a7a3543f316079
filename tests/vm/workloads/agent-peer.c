/* agent-peer CID|SOCKET: asks kvmprof-agent for kallsyms, says whether an answer began, and dies
 * without reading the rest. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#define VSOCK_PORT 987

/* Spelt out from docs/guest-agent.md: the magic, version 1, request 2, a tag and no payload. */
static const char request[] = "\300KPAG\1\2old-tag!\0\0\0\0\300";

static int
connect_to (const char *target)
{
  struct sockaddr_un path = { .sun_family = AF_UNIX };
  const struct sockaddr_vm port = {
    .svm_family = AF_VSOCK,
    .svm_cid = strtoul (target, NULL, 10),
    .svm_port = VSOCK_PORT,
  };
  const int fd = socket (port.svm_cid != 0 ? AF_VSOCK : AF_UNIX, SOCK_STREAM, 0);

  (void) snprintf (path.sun_path, sizeof path.sun_path, "%s", target);
  if (fd < 0 || (port.svm_cid != 0 ? connect (fd, (const struct sockaddr *) &port, sizeof port)
                                   : connect (fd, (struct sockaddr *) &path, sizeof path)) < 0) {
    perror (target);
    exit (EXIT_FAILURE);
  }
  return fd;
}

int
main (int argc, char **argv)
{
  char byte;
  int fd;

  if (argc != 2)
    return EXIT_FAILURE;
  fd = connect_to (argv[1]);
  send (fd, request, sizeof request - 1, MSG_NOSIGNAL);
  puts (read (fd, &byte, 1) == 1 ? "answered" : "refused");

  /* Lets the buffers on the way fill. */
  sleep (2);
  return EXIT_SUCCESS;
}
