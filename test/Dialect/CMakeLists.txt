gpufuse_add_unittest(DialectTests SOURCES IndexExprTest.cpp SummaryTest.cpp LINK GpufuseDialect)
