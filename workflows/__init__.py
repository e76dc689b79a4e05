"""The app's graphs. Each is a Temporal workflow type. Any agent may also call `refund`, with no graph."""

from activities.deps import lifespan
from activities.refunds import refund
from gatepost import App
from workflows.deliveries import deliveries
from workflows.deploy import deploy
from workflows.maintenance import maintenance
from workflows.purchases import purchases
from workflows.refunds import refunds
from workflows.release import release
from workflows.support import support
from workflows.vouchers import vouchers

app = App(
    release, maintenance, refunds, deploy, support, purchases, deliveries, vouchers, actions=[refund], lifespan=lifespan
)

# The runs that `gatepost dev --demo` starts, as the arguments of `client.start`.
demo = [
    {"graph": "release", "input": "Ship the changes?", "by": "sam"},
    {"graph": "maintenance", "input": "Upgrade the orders database", "by": "sam"},
    {"graph": "refunds", "input": "The parcel arrived broken. Refund $120.00 for order A-17.", "by": "sam"},
    {"graph": "refunds", "input": "The laptop never came. Refund $2,400.00 for order B-52.", "by": "sam"},
    {"graph": "deploy", "input": "Release 2.4.0", "state": {"version": "2.4.0", "overnight": True}, "by": "sam"},
    {"graph": "deploy", "input": "Hotfix 2.3.1", "state": {"version": "2.3.1", "frozen": ["eu"]}, "by": "sam"},
    {"graph": "purchases", "input": "Equipment for the six who start in March", "by": "sam"},
    {"graph": "deliveries", "input": "Six desks from Acme Office", "by": "sam"},
    {"graph": "vouchers", "input": "Make up for last week's late parcels", "by": "sam"},
]

# What it prints once they are started.
demo_note = """\
Sign in as ana with the group finance, for refunds, deploys and vouchers.
The purchase goes to maria (group managers), then ana (finance), then chloe (cfo).
To see a standing approval used, make one on a voucher, and run: gatepost start vouchers --by sam
A delivery waits under Runs. To end it: gatepost send RUN --topic goods --data '{"parcels": 2}'"""
