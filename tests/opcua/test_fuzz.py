from tests.opcua.fuzz import fuzzing, memory_blocks


async def test_random_requests_meet_no_fault_and_leave_nothing_behind(tmp_path):
    async with fuzzing(tmp_path, seed=1) as fuzzer:
        # These fill the caches of decoders and types.
        for _ in range(3):
            await fuzzer.round()
        before = memory_blocks()
        for _ in range(3):
            await fuzzer.round()
        assert memory_blocks() - before < 3 * 400
    assert {service for service, status in fuzzer.answers if status == "Good"} >= (
        fuzzer.served - {"Republish"}
    )
