# A fake clock needs a test, which the benchmarks' own command does not run.
.PHONY: bench-fake-clock
bench: bench-fake-clock
bench-fake-clock:
	go test -vet=off -tags bench -count=1 -timeout 30m -v -run '$(RUN)' ./test/bench/scale
