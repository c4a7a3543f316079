/* Sends and receives a known number of packets. A rate or a count of 0 means no limit.
 *
 *   net-load send ADDRESS PORT SIZE PER-SECOND COUNT    datagrams
 *   net-load take PORT PER-SECOND                       reads those
 *   net-load frames DEVICE MAC COUNT                    of a protocol that nobody knows */
#include <arpa/inet.h>
#include <err.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <netpacket/packet.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NS_PER_S 1000000000
#define EXPERIMENTAL_PROTOCOL 0x88b5

static char buffer[1 << 16];

static long
number (const char *text)
{
  return strtol (text, NULL, 10);
}

static void
pace (long per_second)
{
  static struct timespec due;

  if (per_second == 0)
    return;
  if (due.tv_sec == 0)
    clock_gettime (CLOCK_MONOTONIC, &due);
  due.tv_nsec += NS_PER_S / per_second;
  due.tv_sec += due.tv_nsec / NS_PER_S;
  due.tv_nsec %= NS_PER_S;
  clock_nanosleep (CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
}

static void
send_all (int fd, const void *address, socklen_t length, size_t size, long per_second, long count)
{
  for (long i = 0; count == 0 || i < count; i++) {
    pace (per_second);
    if (sendto (fd, buffer, size % sizeof buffer, 0, address, length) < 0 && count != 0)
      warn ("packet %ld", i);
  }
}

int
main (int argc, char **argv)
{
  struct sockaddr_in address = { AF_INET };
  const int fd = socket (AF_INET, SOCK_DGRAM, 0);

  if (argc == 7 && strcmp (argv[1], "send") == 0 && inet_aton (argv[2], &address.sin_addr)) {
    address.sin_port = htons (number (argv[3]));
    send_all (fd, &address, sizeof address, number (argv[4]), number (argv[5]), number (argv[6]));
  } else if (argc == 4 && strcmp (argv[1], "take") == 0) {
    address.sin_port = htons (number (argv[2]));
    if (bind (fd, (struct sockaddr *) &address, sizeof address) != 0)
      err (1, "port %s", argv[2]);
    while (recv (fd, buffer, sizeof buffer, 0) >= 0)
      pace (number (argv[3]));
  } else if (argc == 5 && strcmp (argv[1], "frames") == 0) {
    struct sockaddr_ll link = { AF_PACKET, htons (EXPERIMENTAL_PROTOCOL),
                                (int) if_nametoindex (argv[2]), .sll_halen = ETH_ALEN };

    ether_aton_r (argv[3], (struct ether_addr *) link.sll_addr);
    send_all (socket (AF_PACKET, SOCK_DGRAM, 0), &link, sizeof link, ETH_ZLEN, 100,
              number (argv[4]));
  } else {
    errx (2, "usage: see the top of net-load.c");
  }
  return 0;
}
