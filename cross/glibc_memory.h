/* On armv7, a module that divides links zig's run-time library, whose memcpy and the like would then replace glibc's.
 * They move a word or a byte at a time. Only glibc has these versions of the names. */
__asm__(".symver memcpy, memcpy@GLIBC_2.4\n"
        ".symver memmove, memmove@GLIBC_2.4\n"
        ".symver memset, memset@GLIBC_2.4\n"
        ".symver memcmp, memcmp@GLIBC_2.4\n"
        ".symver bcmp, bcmp@GLIBC_2.4");
