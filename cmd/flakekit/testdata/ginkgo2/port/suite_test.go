package port

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
)

func TestSuite(t *testing.T) { RunSpecs(t, "port") }

var _ = Describe("a spec", func() {
	It("leaves its manager running", func() { Fail("timed out") })
	It("can't start the next", func() { Fail("listen tcp :8080: bind: address already in use") })
	// flakekit looks at a run several times a second.
	It("takes a while", func() { time.Sleep(time.Second) })
})
