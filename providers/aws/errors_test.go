package aws

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/test/standin/awsfake"
)

func TestFailedLaunches(t *testing.T) {
	bothKinds(t, func(t *testing.T, w *world) {
		name := w.ensure(wanted, cloud.Ready).Name
		for _, c := range []struct {
			message string
			cause   cloud.Cause
			words   string
		}{
			{awsfake.NoCapacity, cloud.NoCapacity, "InsufficientInstanceCapacity"},
			{awsfake.OverQuota, cloud.Quota, "Spot Instance Requests"},
			{"InsufficientFreeAddressesInSubnet - There are not enough free addresses", cloud.NoCapacity, "free addresses"},
			{"You are not authorized to perform this operation.", cloud.Permission, "not authorized"},
			{"Something new", cloud.Transient, "Something new"},
		} {
			w.FailLaunches(wanted.InstanceType, wanted.Zone, c.message)
			w.resize(name, 1)
			w.resize(name, 0)
			fails(t, w.group().Failure, c.cause, c.words)
		}
		w.skew = failureLife
		equal(t, "an old failure", w.group().Failure, nil)
		equal(t, "state", w.group().State, cloud.Ready)

		w.skew = 0
		w.FailLaunches(wanted.InstanceType, wanted.Zone, "")
		w.resize(name, 1)
		equal(t, "a failure before a success", w.group().Failure, nil)
	})
}

func TestAQuotaIsNamed(t *testing.T) {
	bothKinds(t, func(t *testing.T, w *world) {
		w.SetGroupQuota(1)
		fails(t, w.tryEnsure(), cloud.Quota, map[bool]string{false: "node groups per cluster", true: "groups per region"}[w.capacity.AWS.SelfManagedGroups])
	})
}

func TestActionsThatAWSChecksOnCreationAreNamed(t *testing.T) {
	source := managed()
	source.LaunchTemplate = &awsfake.LaunchTemplate{}
	for _, source := range []awsfake.Source{source, selfManaged()} {
		for _, action := range []string{"iam:PassRole", "ec2:RunInstances"} {
			w := newWorld(t, source)
			w.Deny(action)
			fails(t, w.tryEnsure(), cloud.Permission, action)
		}
	}
}

func TestThrottlingIsTransient(t *testing.T) {
	w := newWorld(t, managed())
	for action, wait := range map[string]time.Duration{"eks:ListNodegroups": time.Second, "autoscaling:DescribeAutoScalingGroups": 0, "ec2:DescribeSubnets": 0} {
		w.Throttle(action, 1)
		equal(t, "wait", fails(t, w.tryEnsure(), cloud.Transient, action).RetryAfter, wait)
		last := w.observed[len(w.observed)-1]
		equal(t, "observed", last.operation, action)
		fails(t, last.err, cloud.Transient, action)
	}
	w.Close()
	fails(t, w.tryEnsure(), cloud.Transient, "refused")
}

func TestARetriedCallIsObservedOnce(t *testing.T) {
	w := newWorld(t, managed())
	t.Setenv("AWS_MAX_ATTEMPTS", "")
	w.restart()
	w.Throttle("autoscaling:DescribeAutoScalingGroups", 1)
	w.groups()
	equal(t, "requests", len(w.Calls()), 3)
	equal(t, "observed", w.observed, []observation{{"eks:ListNodegroups", nil}, {"autoscaling:DescribeAutoScalingGroups", nil}})
}

func TestCredentials(t *testing.T) {
	var asked atomic.Int32
	// The one server plays both the Pod Identity agent and, to count its uses, the node's metadata service.
	local := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/agent" {
			asked.Add(1)
			http.NotFound(w, r)
			return
		}
		_, _ = w.Write([]byte(`{"AccessKeyId": "a", "SecretAccessKey": "b", "Token": "c"}`))
	}))
	defer local.Close()
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "file")
		must(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	list := func(t *testing.T, env ...string) error {
		w := newWorld(t, managed())
		w.Deny("sts:AssumeRoleWithWebIdentity")
		setEnv(t, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_EC2_METADATA_SERVICE_ENDPOINT="+local.URL, "AWS_EC2_METADATA_DISABLED=false")
		setEnv(t, env...)
		w.restart()
		_, err := w.provider.Groups(t.Context())
		equal(t, "requests for the node's metadata", asked.Load(), 0)
		return err
	}
	const role = "arn:aws:iam::111122223333:role/elbowroom"
	t.Run("none", func(t *testing.T) { fails(t, list(t), cloud.Permission, "Pod Identity or IRSA") })
	t.Run("Pod Identity", func(t *testing.T) { must(t, list(t, "AWS_CONTAINER_CREDENTIALS_FULL_URI="+local.URL+"/agent")) })
	t.Run("IRSA without trust", func(t *testing.T) {
		fails(t, list(t, "AWS_ROLE_ARN="+role, "AWS_WEB_IDENTITY_TOKEN_FILE="+file("token")), cloud.Permission, "sts:AssumeRoleWithWebIdentity")
	})
	t.Run("a profile that names the node", func(t *testing.T) {
		if list(t, "AWS_CONFIG_FILE="+file("[default]\ncredential_source = Ec2InstanceMetadata\nrole_arn = "+role)) == nil {
			t.Error("it found credentials")
		}
	})
}
