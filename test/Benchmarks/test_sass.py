from utils.harness.sass import Sass, parse_sass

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
