from utils.harness.sass import Instruction, Sass, count_load_rounds, parse_sass

LISTING = """
        /*0000*/                   MOV R1, c[0x0][0x28] ;
.L_x_0:
        /*0010*/                   WARPGROUP.ARRIVE ;
.L_x_1:
        /*0020*/                   SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R2 ;
        /*0030*/              @!P0 BRA `(.L_x_3) ;
.L_x_2:
        /*0040*/                   HGMMA.64x256x16.F32.BF16 R24, gdesc[UR8], R24, gsb0 ;
        /*0050*/               @P1 BRA `(.L_x_1) ;
        /*0060*/                   STL [R1], R24 ;
        /*0070*/               @P2 EXIT ;
        /*0080*/                   BRA `(.L_x_0) ;
.L_x_3:
        /*0090*/              @!P0 BRA `(.L_x_3) ;
        /*00a0*/                   BRA `(.L_x_2) ;
"""


def test_a_wait_placed_out_of_line_is_not_the_k_loop():
    sass = Sass(parse_sass(LISTING), registers=0)
    assert (sass.k_loop, sass.epilogue, sass.spills) == (range(2, 6), range(6, 9), 1)


def test_the_high_word_gives_the_stall():
    (x,) = parse_sass("""
        /*0000*/      LDG.E R2, desc[UR4][R2.64] ;      /* 0x0000000402027981 */
                                                        /* 0x000ea4000c1e1900 */""")
    assert (x.stall, x.scoreboard, x.waits_for(2)) == (2, 2, False)


def test_only_dependent_loads_make_rounds():
    def load(scoreboard, waits=0):
        return Instruction("LDG", False, None, scoreboard << 46 | waits << 52)

    use = Instruction("FADD", False, None, 7 << 46 | 0b11 << 52)
    assert count_load_rounds([load(0), load(1), use]) == 1
    assert count_load_rounds([load(0), load(1, waits=0b01), use]) == 2
