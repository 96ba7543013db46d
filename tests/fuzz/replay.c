/* Stands in for libFuzzer: plays a corpus, which has one input a line, in hexadecimal. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

int main(int argc, char **argv)
{
    FILE *corpus = argc == 2 ? fopen(argv[1], "r") : NULL;
    if (!corpus) {
        (void)fprintf(stderr, "usage: %s CORPUS\n", argv[0]);
        return 2;
    }
    char *line = NULL;
    size_t count = 0;
    for (size_t room = 0; getline(&line, &room, corpus) > 0; count++) {
        line[strcspn(line, " \r\n")] = '\0';
        NEPH_SCOPED_BUFFER(input);
        FUZZ_ASSERT(neph_buffer_extend(&input, strlen(line) / 2));
        MUST(neph_hex_read(input.data, input.size, line));
        LLVMFuzzerTestOneInput(input.data, input.size);
    }
    free(line);
    printf("%s: played %zu inputs\n", argv[1], count);
    return fclose(corpus) != 0 || count == 0;
}
