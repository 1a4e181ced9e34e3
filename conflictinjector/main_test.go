package conflictinjector_test

import (
	"testing"
	"time"

	"github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flakekit/flakekit/conflictinjector"
	"github.com/flakekit/flakekit/internal/testserver"
)

// With these limits one stalled write provokes a real 429. Admins are exempt.
func TestMain(m *testing.M) {
	testserver.Main(m, [2]string{"enable-priority-and-fairness", "false"}, [2]string{"max-mutating-requests-inflight", "1"})
}

// patience bounds waits that end at once unless something is broken.
const patience = time.Minute

type rig struct {
	*gomega.WithT
	*conflictinjector.Injector
	cfg    *rest.Config
	client client.WithWatch
}

func newRig(t *testing.T) rig {
	r := rig{WithT: gomega.NewWithT(t), Injector: conflictinjector.New()}
	t.Cleanup(r.Close)
	r.SetDefaultEventuallyTimeout(patience)
	r.cfg = r.Wrap(testserver.Env.Config)
	r.client = testserver.Client(t, r.cfg)
	return r
}

func (r rig) add(rule conflictinjector.Rule) *conflictinjector.Handle {
	r.THelper()
	h, err := r.Add(rule)
	r.Expect(err).NotTo(gomega.HaveOccurred())
	return h
}
