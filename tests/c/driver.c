/* Reads the arguments of one call from standard input, and writes its error message and the arguments back.
 * Each argument is its length and then its bytes, and it ends at a page that may not be touched. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "call.h" /* the program's header, and CALL(arguments) and MESSAGE(code) */

enum { MOST = 64, PAGE = 1 << 16 };

int main(int count, char **words) {
  void *arguments[MOST];
  unsigned long lengths[MOST];
  int found = 0;
  for (; scanf("%lu:", &lengths[found]) == 1; found++) {
    unsigned long room = (lengths[found] + PAGE - 1) / PAGE * PAGE;
    char *block = mmap(NULL, room + 3 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    block += 2 * PAGE - (unsigned long)block % PAGE;
    mprotect(block, room, PROT_READ | PROT_WRITE);
    arguments[found] = block + room - lengths[found];
    if (fread(arguments[found], 1, lengths[found], stdin) != lengths[found]) return 2;
  }
  lamina_set_threads(count > 1 ? atoi(words[1]) : 0);
  int code = CALL(arguments);
  if (code) fputs(MESSAGE(code), stderr);
  for (int k = 0; k < found; k++) fwrite(arguments[k], 1, lengths[k], stdout);
  return code != 0;
}
