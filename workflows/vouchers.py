"""Many small calls in one proposal: approve them together, or let a standing approval cover the next ones."""

from activities.vouchers import Delay, apologise, send_voucher
from gatepost import Graph

vouchers = Graph("vouchers", state=Delay).add_node("apologise", apologise, actions=[send_voucher])
