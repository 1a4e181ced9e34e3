package incidents

import (
	"testing"

	"github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flakekit/flakekit/conflictinjector"
	"github.com/flakekit/flakekit/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// setUp returns a client whose requests the injector can disturb.
func setUp(t *testing.T) (*gomega.WithT, *conflictinjector.Injector, client.Client) {
	injector := conflictinjector.New()
	t.Cleanup(injector.Close)
	return gomega.NewWithT(t), injector, testserver.Client(t, injector.Wrap(testserver.Env.Config))
}
