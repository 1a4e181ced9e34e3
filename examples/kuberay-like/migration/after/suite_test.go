package after

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/flakekit/flakekit/examples/kuberay-like/controllers"
	"github.com/flakekit/flakekit/examples/kuberay-like/internal/fixture"
	"github.com/flakekit/flakekit/testkit"
	"github.com/flakekit/flakekit/testkit/testenv"
)

var (
	ctx    = context.Background()
	scheme = fixture.Scheme()
	env    *testenv.Env
)

func TestAfter(t *testing.T) {
	ctrl.SetLogger(GinkgoLogr)
	RegisterFailHandler(Fail)
	RunSpecs(t, "after")
}

var _ = BeforeSuite(func() {
	var err error
	env, err = testenv.Start(ctx, testenv.Options{
		CRDs:   []string{"../../crds"},
		Scheme: scheme,
		Setup:  controllers.Setup,
	})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(env.Stop)
	SetDefaultEventuallyTimeout(testkit.Timeout(30 * time.Second))
})

var _ = It("takes a new image", func() {
	cluster := fixture.Cluster(testkit.Namespace(GinkgoT(), env.Config))
	Expect(testkit.Create(ctx, env.Client, cluster)).To(Succeed())

	Expect(testkit.Update(ctx, env.Client, cluster, func() error {
		cluster.Spec.Image = "compute:2"
		return nil
	})).To(Succeed())

	Eventually(testkit.Fetch(ctx, env.Client, cluster)).
		Should(testkit.HaveCondition("Ready", "False"))
})
