#include "core/dist/nccl_log.h"

#include <catch2/catch_test_macros.hpp>

namespace qat {

TEST_CASE("each transport in NCCL's log is named once, without the numbers of its cards") {
  CHECK(nccl_transports(
            "a:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM\n"
            "a:1:2 [0] NCCL INFO Channel 01/0 : 0[0] -> 1[1] via P2P/CUMEM\n"
            "a:1:2 [0] NCCL INFO Channel 00/0 : 9[1] -> 0[0] [receive] via NET/IB/3/GDRDMA\n"
            "a:1:2 [0] NCCL INFO Channel 01/0 : 0[0] -> 9[1] [send] via NET/IB/1(2)/GDRDMA\n"
            "a:1:2 [0] NCCL INFO Bootstrap : connected via eth0\n") == "NET/IB/GDRDMA, P2P/CUMEM");
  CHECK(nccl_transports("").empty());
}

}  // namespace qat
