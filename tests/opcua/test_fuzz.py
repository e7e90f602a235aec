from tests.opcua.fuzz import fuzzing, memory_blocks


async def test_random_requests_meet_no_fault_and_leave_nothing_behind(tmp_path):
    def has_levelled_off():
        """Caches of decoders and types fill up at first. A leak of a block a request goes on."""
        return len(blocks) >= 6 and blocks[-1] - blocks[-4] < 3 * 400

    def untried():
        answered = {service for service, status in fuzzer.answers if status == "Good"}
        return fuzzer.served - answered - {"Republish"}

    blocks = []
    async with fuzzing(tmp_path, seed=1) as fuzzer:
        while untried() or not has_levelled_off():
            assert len(blocks) < 12, (blocks, untried())
            await fuzzer.round()
            blocks.append(memory_blocks())
