/* What stubs.c calls. */
int first (int number);
int second (int number);
int pointed_to (int number);

int
first (int number)
{
  return number + 1;
}

int
second (int number)
{
  return number + 2;
}

int
pointed_to (int number)
{
  return number + 3;
}
