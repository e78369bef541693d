package lab

import (
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/elbowroom/elbowroom/providers/instancetype"
)

// EC2 stands before moto, which picks any type of a fleet request, has one spot price for all, and is never sold out.
// It has moto launch the cheapest that is not sold out, and prices spot at a fixed share of the list price.
type EC2 struct {
	address, moto string
	subnets       map[string]string
	securityGroup string

	soldOut sync.Map
}

// descriptions holds moto's answers about types, which take it many seconds and are the same in every lab.
var descriptions sync.Map

func newEC2(running context.Context, moto string) (*EC2, error) {
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return nil, err
	}
	e := &EC2{address: listener.Addr().String(), moto: moto, subnets: map[string]string{}}
	server := &http.Server{Handler: e, ReadHeaderTimeout: time.Minute}
	context.AfterFunc(running, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }() // it ends with the cluster
	return e, nil
}

// Env points an AWS SDK at it, with dummy credentials and no look-up of metadata.
func (e *EC2) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=http://" + e.address, "AWS_REGION=" + AWSRegion, "AWS_ACCESS_KEY_ID=lab", "AWS_SECRET_ACCESS_KEY=lab",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null",
	}
}

// SellOut has every launch of a type fail for want of capacity.
func (e *EC2) SellOut(instanceType string) { e.soldOut.Store(instanceType, true) }

// ServeHTTP implements http.Handler.
func (e *EC2) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	status, answer := http.StatusOK, []byte(nil)
	form, _ := url.ParseQuery(string(body)) // other services send JSON
	pass := func(body string) {
		status, answer, err = e.call(r.Context(), r.Method, r.URL.RequestURI(), r.Header, body)
	}
	switch action := form.Get("Action"); {
	case err != nil:
	case action == "DescribeSpotPriceHistory":
		answer = spotPrices()
	case action == "CreateFleet":
		if narrowed, refusal := e.cheapest(form); refusal == nil {
			pass(narrowed.Encode())
			err = errors.Join(err, e.addSecurityGroup(r.Context(), answer))
		} else {
			answer = refusal
		}
	case strings.HasPrefix(action, "DescribeInstanceType"):
		if known, found := descriptions.Load(string(body)); found {
			answer = known.([]byte)
		} else if pass(string(body)); err == nil && status == http.StatusOK {
			descriptions.Store(string(body), answer)
		}
	default:
		pass(string(body))
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	w.WriteHeader(status)
	_, _ = w.Write(answer) //nolint:gosec // an answer of moto's, to a program on loopback
}

func (e *EC2) call(ctx context.Context, method, uri string, header http.Header, body string) (status int, answer []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+e.moto+uri, strings.NewReader(body)) //nolint:gosec // the host is the lab's own moto
	if err != nil {
		return 0, nil, err
	}
	request.Header = header.Clone()
	request.Header.Del("Accept-Encoding")
	response, err := http.DefaultClient.Do(request) //nolint:gosec // as above
	if err != nil {
		return 0, nil, err
	}
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, errors.Join(err, response.Body.Close())
}

// ask makes a request of the lab's own. moto tells the service from the signature's scope, and checks nothing else of it.
func (e *EC2) ask(ctx context.Context, service, uri, body string) ([]byte, error) {
	header := http.Header{"Authorization": {"AWS4-HMAC-SHA256 Credential=lab/20260101/" + AWSRegion + "/" + service + "/aws4_request, SignedHeaders=host, Signature=0"}}
	if header.Set("Content-Type", "application/x-www-form-urlencoded"); strings.HasPrefix(body, "{") {
		header.Set("Content-Type", "application/json")
	}
	status, answer, err := e.call(ctx, http.MethodPost, uri, header, body)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("moto answers %d to %s: %s", status, body, answer)
	}
	return answer, err
}

// readNetwork finds the subnets and the security group of moto's default VPC.
func (e *EC2) readNetwork(ctx context.Context) error {
	var found struct {
		Subnets []struct {
			ID   string `xml:"subnetId"`
			Zone string `xml:"availabilityZone"`
		} `xml:"subnetSet>item"`
		Groups []string `xml:"securityGroupInfo>item>groupId"`
	}
	for _, action := range []string{"DescribeSubnets", "DescribeSecurityGroups"} {
		answer, err := e.ask(ctx, "ec2", "/", "Version=2016-11-15&Action="+action)
		if err = errors.Join(err, xml.Unmarshal(answer, &found)); err != nil {
			return err
		}
	}
	for _, subnet := range found.Subnets {
		e.subnets[subnet.Zone] = subnet.ID
	}
	e.securityGroup = found.Groups[0]
	return nil
}

func (e *EC2) createCluster(ctx context.Context) error {
	_, profileErr := e.ask(ctx, "iam", "/", "Version=2010-05-08&Action=CreateInstanceProfile&InstanceProfileName="+awsName)
	_, clusterErr := e.ask(ctx, "eks", "/clusters", `{"name": "`+awsName+`", "roleArn": "arn:aws:iam::123456789012:role/lab", "resourcesVpcConfig": {}}`)
	return errors.Join(profileErr, clusterErr)
}

var instanceID = regexp.MustCompile(`\bi-[0-9a-f]{17}\b`)

// addSecurityGroup gives a fleet's instance the group that moto leaves out, for want of which Karpenter would call it drifted.
func (e *EC2) addSecurityGroup(ctx context.Context, fleet []byte) (err error) {
	if id := instanceID.Find(fleet); id != nil {
		_, err = e.ask(ctx, "ec2", "/", fmt.Sprintf("Version=2016-11-15&Action=ModifyInstanceAttribute&InstanceId=%s&GroupId.1=%s", id, e.securityGroup))
	}
	return err
}

var overrideKey = regexp.MustCompile(`^(LaunchTemplateConfigs\.\d+\.)(Overrides\.\d+\.)InstanceType$`)

// cheapest cuts a fleet request down to one of its overrides. Where all are sold out, it gives EC2's answer instead.
func (e *EC2) cheapest(form url.Values) (narrowed url.Values, refusal []byte) {
	var config, override string
	var best *instancetype.Type
	refusals := bytes.NewBufferString("<CreateFleetResponse><fleetId>fleet-0</fleetId><errorSet>")
	for _, key := range slices.Sorted(maps.Keys(form)) {
		match, name := overrideKey.FindStringSubmatch(key), form.Get(key)
		if match == nil {
			continue
		}
		if _, gone := e.soldOut.Load(name); gone {
			fmt.Fprintf(refusals, "<item><errorCode>InsufficientInstanceCapacity</errorCode><errorMessage>none left</errorMessage><launchTemplateAndOverrides><overrides>"+
				"<instanceType>%s</instanceType><availabilityZone>%s</availabilityZone></overrides></launchTemplateAndOverrides></item>", name, form.Get(match[1]+match[2]+"AvailabilityZone"))
		} else if t := cmp.Or(instancetype.EC2().Get(name), &instancetype.Type{}); best == nil || instancetype.Cheaper(t, best) < 0 {
			best, config, override = t, match[1], match[1]+match[2]
		}
	}
	if best == nil {
		return nil, append(refusals.Bytes(), "</errorSet></CreateFleetResponse>"...)
	}
	narrowed = url.Values{}
	for key, values := range form {
		if field, chosen := strings.CutPrefix(key, override); chosen {
			narrowed["LaunchTemplateConfigs.1.Overrides.1."+field] = values
		} else if field, chosen := strings.CutPrefix(key, config+"LaunchTemplateSpecification."); chosen {
			narrowed["LaunchTemplateConfigs.1.LaunchTemplateSpecification."+field] = values
		} else if !strings.HasPrefix(key, "LaunchTemplateConfigs.") {
			narrowed[key] = values
		}
	}
	return narrowed, nil
}

func spotPrices() []byte {
	const share = 0.4
	answer := bytes.NewBufferString("<DescribeSpotPriceHistoryResponse><spotPriceHistorySet>")
	for _, t := range instancetype.EC2().Types {
		for _, letter := range "abcdef" {
			fmt.Fprintf(answer, "<item><instanceType>%s</instanceType><availabilityZone>%s%c</availabilityZone><spotPrice>%f</spotPrice><timestamp>2026-01-01T00:00:00Z</timestamp></item>",
				t.Name, AWSRegion, letter, share*cmp.Or(t.Price, 1000))
		}
	}
	return append(answer.Bytes(), "</spotPriceHistorySet></DescribeSpotPriceHistoryResponse>"...)
}
