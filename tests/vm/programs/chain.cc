/* The chain in C++. Each spin ends with an exception, which main() catches. */
#include <fstream>
#include <stdexcept>
#include <vector>

namespace chain
{

constexpr int n_spins = 50000;
constexpr int read_size = 64 << 10;

void
spin (int count)
{
  for (volatile int i = 0; i < count; i = i + 1)
    continue;
  if (count > 0)
    throw std::runtime_error ("spun");
}

void
middle (std::istream &zero)
{
  std::vector<char> zeros (read_size);

  zero.read (zeros.data (), read_size);
  spin (n_spins);
}

void
outer (std::istream &zero)
{
  middle (zero);
}

} // namespace chain

int
main ()
{
  std::ifstream zero ("/dev/zero");

  for (;;) {
    try {
      chain::outer (zero);
    } catch (const std::runtime_error &) {
      continue;
    }
  }
}
