"""The workloads as LangGraph graphs, for its own checkpointer and for Temporal's plugin."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import interrupt

from benchmarks.contenders import STEPS, next_message


class State(TypedDict):
    messages: Annotated[list, operator.add]


async def plan(state: State):
    return {"messages": ["planned"]}


async def gate(state: State):
    return {"messages": [interrupt("Approve?")]}


async def execute(state: State):
    return {"messages": ["done"]}


async def talk(state: State):
    return {"messages": [next_message(state["messages"])]}


async def again(state: State):
    return "talk" if len(state["messages"]) < STEPS else END


def graphs(metadata):
    gated, chat = StateGraph(State), StateGraph(State)
    for node in (plan, gate, execute):
        gated.add_node(node.__name__, node, metadata=dict(metadata))
    gated.add_edge(START, "plan").add_edge("plan", "gate").add_edge("gate", "execute")
    chat.add_node("talk", talk, metadata=dict(metadata)).add_edge(START, "talk").add_conditional_edges("talk", again)
    return {"gate": gated, "chat": chat}


def thread(id):
    return {"configurable": {"thread_id": id}, "recursion_limit": 2 * STEPS}
